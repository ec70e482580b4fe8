# Any base with Python 3.11 to 3.14, its headers and a C compiler, which Triton needs at run time.
# torch 2.10 has no build for 3.15. On 3.14, pyjpegls also needs a C++ compiler.
ARG BASE_IMAGE=python:3.14-bookworm
FROM ${BASE_IMAGE}

COPY requirements.txt /opt/algorithm/
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-deps -r /opt/algorithm/requirements.txt

RUN useradd --system --no-create-home algorithm \
    && install -d -o algorithm /input /output /opt/ml/model

# Only /tmp and /output are writable on the platform, and it allows 256 threads.
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HOME=/tmp \
    ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS=8 \
    OPENBLAS_NUM_THREADS=1 \
    TORCH_CPP_LOG_LEVEL=ERROR

# Huge pages spare a large scan most of its page faults. glibc reads this only when a process starts.
ENV GLIBC_TUNABLES=glibc.malloc.hugetlb=1

WORKDIR /opt/algorithm
COPY --chown=algorithm process.py LICENSE ./
COPY --chown=algorithm tta tta

ARG MODEL=weights/nnunet
ARG COEFFS=weights/coeffs.json
COPY --chown=algorithm ${MODEL} weights/nnunet
COPY --chown=algorithm ${COEFFS} weights/coeffs.json

ARG TIME_BUDGET=
ENV AUTOPET_TTA_TIME_BUDGET=${TIME_BUDGET}

# A model or coefficient file that does not load fails here, rather than on the platform.
USER algorithm
RUN python -m compileall -q tta && python process.py --describe
ENTRYPOINT ["python", "process.py"]
