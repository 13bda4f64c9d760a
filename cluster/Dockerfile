# From the repository's root:  docker build -f cluster/Dockerfile -t daskshap .
# Add your model's library, such as lightgbm or scikit-learn, to the install.
FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /src/
COPY daskshap /src/daskshap
RUN pip install --no-cache-dir "/src[s3,delta]"
RUN useradd --create-home daskshap
USER daskshap
CMD ["daskshap", "--help"]
