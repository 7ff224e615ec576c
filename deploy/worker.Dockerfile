# The image of every job and service: Audition with torch, and without Airflow. torch's wheel
# brings the libraries of CUDA 13, and the node brings the driver: version 580 or later.
#
#   docker build --file deploy/worker.Dockerfile --tag audition-worker:0.1.0 .
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# Triton compiles C against Python's headers when a service starts, and gptqmodel against PCRE2.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev libpcre2-dev \
    && rm -rf /var/lib/apt/lists/*

RUN python3 -m venv /opt/audition
ENV PATH=/opt/audition/bin:$PATH PYTHONUNBUFFERED=1

# The default base has the headers. Another may need its python3-dev.
RUN echo '#include <Python.h>' \
    | gcc -fsyntax-only -x c -I "$(python -c 'import sysconfig as s; print(s.get_path("include"))')" -

# `worker` leaves out the libraries of the int4-gptq profile.
ARG EXTRA=gptq

# First the dependencies alone, so that a change to the code leaves their gigabytes cached.
WORKDIR /usr/src/audition
COPY pyproject.toml README.md LICENSE ./
RUN mkdir -p include/audition dags plugins \
    && touch airflow_settings.yaml \
    && pip install --no-cache-dir ".[${EXTRA}]"

COPY . .
RUN pip install --no-cache-dir --no-deps --force-reinstall .

# Where some clouds mount the driver, and which parts of it NVIDIA's runtime is to mount.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /
USER 10001:10001
ENTRYPOINT ["python", "-m", "audition.worker"]
