# Build it from the top of a clone: docker build -f examples/deploy/Dockerfile .
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /rabbet/
COPY src /rabbet/src
RUN pip install --no-cache-dir "/rabbet[postgres]" && useradd --create-home app

USER app
WORKDIR /home/app
COPY examples/support.py .

EXPOSE 7723
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:7723/healthz')"]
# In this form Rabbet gets the SIGTERM itself, and so can drain.
CMD ["rabbet", "serve", "support.py:support", "--host", "0.0.0.0", "--port", "7723", "--drain", "25s"]
