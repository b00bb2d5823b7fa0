# The platform: web, worker, the command line, and Caddy. Labs have an image of their own.

FROM debian:trixie-slim AS system
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates caddy git media-types \
 && rm -rf /var/lib/apt/lists/*

FROM system AS build
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv
COPY pyproject.toml constraints.txt deploy/install_runtimes.py /source/
WORKDIR /source
RUN python3 -m venv /opt/installer \
 && /opt/installer/bin/pip install --quiet --constraint constraints.txt py-rattler uv \
 && /opt/installer/bin/python install_runtimes.py \
 && ln -sf /etc/ssl/certs/ca-certificates.crt /opt/python/ssl/cert.pem \
 && /opt/python/bin/python3 -m venv --without-pip /opt/labrun
ENV PATH=/opt/installer/bin:/opt/node/bin:$PATH \
    VIRTUAL_ENV=/opt/labrun UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
RUN uv pip install --constraint constraints.txt --requirement pyproject.toml
COPY . /source
RUN uv pip install --no-deps .

FROM system
COPY --from=build /opt/python /opt/python
COPY --from=build /opt/labrun /opt/labrun
COPY deploy/Caddyfile /etc/caddy/Caddyfile
RUN useradd --system --uid 900 --create-home labrun
ENV PATH=/opt/labrun/bin:$PATH LANG=C.UTF-8 PYTHONUNBUFFERED=1 LABRUN_DATA_DIR=/data
