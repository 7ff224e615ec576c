"""The Llama family's forward pass as one numba function, for x86 processors with AVX2 or more.

It computes what `engine.llama` does, which serves until this is compiled and wherever it does not
apply. Only `llvm`, `vectors`, `tiles` and `team` emit instructions; the rest is Python over them.
"""
