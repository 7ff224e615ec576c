# Airflow with Audition's DAGs, plugin and package, and without torch. The gateway runs from it too.
# For Astro, name an Astro Runtime image of Airflow 3.3.2 here, such as its 3.3-12-python-3.12.
# The Astro CLI reads this line as text, so it cannot be a build argument.
FROM apache/airflow:3.3.2-python3.11

WORKDIR ${AIRFLOW_HOME}

# Airflow is named so that pip fails sooner than change the base image's version of it.
COPY requirements.txt .
RUN pip install --no-cache-dir "apache-airflow==3.3.2" --requirement requirements.txt

# Editable, so that an `include/` that is mounted over this one stays live. The package needs a
# `dags/`, which `astro deploy` leaves out when it ships the DAGs apart.
COPY --chown=50000:0 . .
RUN mkdir -p dags && pip install --no-cache-dir --no-deps --editable .
