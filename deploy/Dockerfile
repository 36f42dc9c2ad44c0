# In a clone: docker build --file deploy/Dockerfile --tag edge-album .
ARG BASE=python:3.12-slim
FROM ${BASE}
ARG EXTRAS=camera,formats
RUN --mount=type=bind,target=/source \
    python3 -m venv /opt/edge-album && /opt/edge-album/bin/pip install --no-cache-dir "/source[${EXTRAS}]"
ENV PATH=/opt/edge-album/bin:$PATH
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["edge-run"]
