FROM debian:trixie-slim

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates e2fsprogs file fonts-wqy-microhei git less nano procps \
      python-is-python3 python3 python3-venv unzip \
 && rm -rf /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED \
 && useradd --uid 1000 --home-dir /home/learner --shell /bin/bash learner \
 && install -d -o learner -g learner /home/learner \
 && install -d /opt/packages

# The root is read-only in a lab, so whatever is not byte-compiled here never will be.
COPY requirements.txt /opt/labrun/requirements.txt
RUN python3 -m venv /tmp/installer \
 && /tmp/installer/bin/pip --python /usr/bin/python3 install --no-cache-dir --no-deps \
      --only-binary :all: --root-user-action ignore -r /opt/labrun/requirements.txt \
 && rm -rf /tmp/installer \
 && python3 -m compileall -q -j0 /usr/lib/python3.13

COPY system/prepare_fonts.py.in /tmp/
RUN MPLCONFIGDIR=/opt/matplotlib python3 /tmp/prepare_fonts.py.in \
 && chmod -R a+rX /opt/matplotlib && rm /tmp/prepare_fonts.py.in

COPY . /usr/local/lib/python3.13/dist-packages/labrun_lab
RUN cd /usr/local/lib/python3.13/dist-packages \
 && chmod -R a+rX labrun_lab && chmod a+x labrun_lab/system/bin/* \
 && ln -s "$PWD/labrun_lab/system/bin" "$PWD/labrun_lab/system/notices" /opt/labrun/ \
 && cp labrun_lab/system/pip_main.py.in pip/__main__.py \
 && python3 -m compileall -q labrun_lab pip/__main__.py \
 && cd /usr/local/bin \
 && ln -sf /opt/labrun/bin/docker /opt/labrun/bin/pip . && ln -sf pip pip3 \
 && mkdir /opt/labrun/offline \
 && for program in apt apt-get conda curl mamba sudo wget; do \
      ln -s /opt/labrun/bin/offline /opt/labrun/offline/$program; \
    done \
 && git config --system init.defaultBranch main

ENV LANG=C.UTF-8
