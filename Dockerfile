ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# containers/install.sh explains these.
ARG TORCH=cpu
ARG GLMNET=auto
ARG ATLASES=yes
COPY . /opt/source
RUN sh /opt/source/containers/install.sh /opt/bidsnet

FROM ${BASE}
LABEL org.opencontainers.image.title="bidsnet" \
      org.opencontainers.image.description="From preprocessed fMRI to a validated prediction"
COPY --from=build /opt/bidsnet /opt/bidsnet
ENV PATH="/opt/bidsnet/bin:${PATH}" \
    NILEARN_DATA=/opt/bidsnet/atlases
# The one place besides the output that stays writable under --read-only.
VOLUME /tmp
ENTRYPOINT ["bidsnet"]
