# From the repository's root:  docker build -f cluster/Dockerfile -t daskshap .
# Add your model's library, such as lightgbm or scikit-learn, to the install.
FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /src/
COPY daskshap /src/daskshap
RUN pip install --no-cache-dir "/src[s3,delta]"
RUN groupadd --gid 1000 daskshap && useradd --uid 1000 --gid 1000 --create-home daskshap
# By number, since Kubernetes cannot tell from a name that the user is not root.
USER 1000:1000
WORKDIR /home/daskshap
CMD ["daskshap", "--help"]
