# Build from the repository's root: docker build -f deploy/Dockerfile -t fairast-scale:0.2.0 .
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# LightGBM's wheel needs the system's OpenMP library.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgomp1 python3 python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home fairast

# Any of the package's extras, joined by commas.
ARG EXTRAS=s3,delta,iceberg,excel
# More packages, such as a warehouse's driver, joined by spaces.
ARG PACKAGES=
RUN --mount=type=bind,target=/source \
    python3 -m venv /opt/fairast \
    && /opt/fairast/bin/pip install --no-cache-dir "/source[${EXTRAS}]" ${PACKAGES}

ENV PATH=/opt/fairast/bin:/usr/bin:/bin PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/tmp/numba
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /home/fairast
COPY --chown=10001:10001 jobs/examples/demo.toml .
ENTRYPOINT ["fairast"]
CMD ["--help"]
