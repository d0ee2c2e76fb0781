# Any Debian-based image with Python 3.11 or later.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /source
COPY requirements-image.lock .
RUN python3 -m venv /tools && python3 -m venv --without-pip /opt/gpuwarden \
 && /tools/bin/pip --python /opt/gpuwarden/bin/python install --no-cache-dir --requirement requirements-image.lock
COPY pyproject.toml README.md LICENSE ./
COPY webhook webhook
RUN /tools/bin/pip --python /opt/gpuwarden/bin/python install --no-cache-dir --no-deps .

FROM ${BASE}
COPY --from=build /opt/gpuwarden /opt/gpuwarden
RUN rm -rf /usr/local/bin/pip* /usr/local/lib/python3*/site-packages/* /usr/local/lib/python3*/ensurepip
ENV PATH=/opt/gpuwarden/bin:$PATH
USER 65532:65532
EXPOSE 10250
ENTRYPOINT ["gpuwarden"]
CMD ["--help"]
