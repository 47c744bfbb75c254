# Untested: see docs/install.md.
FROM nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04
COPY . /weft
RUN /weft/run --version
ENTRYPOINT ["/weft/run"]
