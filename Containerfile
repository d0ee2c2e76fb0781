# Any Debian-based image with Python 3.11 or later.
ARG BASE=python:3.13-slim

# This stage is skipped. Dependabot reads no ARG, so it updates this line, and a test fails until BASE follows.
FROM python:3.13-slim AS for-dependabot

FROM ${BASE} AS build
WORKDIR /source
COPY requirements-build.lock requirements-image.lock ./
# Only wheels: to build a source package, pip would fetch tools that no lock names.
RUN python3 -m venv /tools && python3 -m venv --without-pip /opt/gpuwarden \
 && /tools/bin/pip install --no-cache-dir --require-hashes --only-binary :all: --requirement requirements-build.lock \
 && /tools/bin/pip --python /opt/gpuwarden/bin/python \
    install --no-cache-dir --require-hashes --only-binary :all: --requirement requirements-image.lock
COPY pyproject.toml README.md LICENSE ./
COPY webhook webhook
RUN /tools/bin/hatchling build --target wheel \
 && /tools/bin/pip --python /opt/gpuwarden/bin/python install --no-cache-dir --no-index --no-deps dist/*.whl

FROM ${BASE}
COPY --from=build /opt/gpuwarden /opt/gpuwarden
RUN rm -rf /usr/local/bin/pip* /usr/local/lib/python3*/site-packages/* /usr/local/lib/python3*/ensurepip
ENV PATH=/opt/gpuwarden/bin:$PATH
USER 65532:65532
EXPOSE 10250
ENTRYPOINT ["gpuwarden"]
CMD ["--help"]
