# One image for the five services and the worker. Build it from the repository's root.
# BASE may be any image with Python 3.11 or later as `python`, its venv module, and useradd.
ARG BASE=python:3.11-slim

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY libs libs
COPY services services
RUN python -m venv /opt/idlegrid \
    && /opt/idlegrid/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM $BASE
COPY --from=build /opt/idlegrid /opt/idlegrid
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home idlegrid \
    && install -d -o idlegrid -g idlegrid /var/lib/idlegrid/warehouse /var/lib/idlegrid/worker \
    && install -d -o idlegrid -g idlegrid /var/lib/idlegrid/servers/authority \
    && install -d -o idlegrid -g idlegrid /var/lib/idlegrid/servers/rabbitmq /var/lib/idlegrid/servers/mongodb
ENV PATH=/opt/idlegrid/bin:$PATH
USER 10001
WORKDIR /home/idlegrid
CMD ["idlegrid", "--help"]
