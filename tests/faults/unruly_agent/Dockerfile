ARG LAB_IMAGE
FROM ${LAB_IMAGE}
COPY misbehave.py /tmp/
RUN cat /tmp/misbehave.py >> /usr/local/lib/python3.13/dist-packages/labrun_lab/agent/runs.py
