# Serves a model that is mounted at /model. docs/deployment.md has the commands.
FROM python:3.12-slim

RUN useradd --create-home --uid 1000 thawrec
# These caches go into the image, readable by any user id, so that a container needs no network.
ENV HF_HOME=/opt/cache/huggingface NUMBA_CACHE_DIR=/opt/cache/numba

# The plain torch wheel would bring several GB of CUDA.
RUN pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[serve]"

# The demo downloads the text encoder and compiles the model's loops.
RUN thawrec demo --out /tmp/demo && rm -r /tmp/demo && chmod -R a+rwX /opt/cache

USER thawrec
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["thawrec", "serve", "/model", "--host", "0.0.0.0"]
