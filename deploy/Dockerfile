# From the repository's root: docker build -f deploy/Dockerfile -t capi-dashboard .
FROM python:3.11-slim AS build
WORKDIR /source
COPY requirements.txt .
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir -r requirements.txt
COPY . .
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
COPY --from=build /opt/venv /opt/venv
RUN useradd --uid 10001 --user-group --home-dir /data --create-home dashboard
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CAPI_DASHBOARD_DATA_DIR=/data \
    CAPI_DASHBOARD_HOST=::
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["capi-dashboard"]
CMD ["web"]
