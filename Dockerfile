FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/streameval UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# The dependencies get a layer of their own, which a change to the code leaves cached.
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --locked --no-dev --extra demo --no-install-project
COPY streameval streameval
RUN uv sync --locked --no-dev --extra demo --no-editable

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home streameval \
    && install --directory --owner streameval --group streameval /var/lib/streameval
COPY --from=build /opt/streameval /opt/streameval
# The page has no login: publish this port on loopback, or behind a proxy that asks for one.
ENV PATH=/opt/streameval/bin:$PATH STREAMEVAL_LISTEN=0.0.0.0:10477 STREAMEVAL_STATE=/var/lib/streameval
USER 10001:10001
VOLUME /var/lib/streameval
EXPOSE 10477
HEALTHCHECK --start-period=1m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:10477/healthz')"]
ENTRYPOINT ["streameval"]
CMD ["run"]
