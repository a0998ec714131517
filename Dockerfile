FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/thalweg ./cmd/thalweg && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/thalweg /usr/bin/thalweg
COPY --from=build --chown=7420:7420 /out/empty /var/lib/thalweg
COPY --from=build --chown=7420:7420 /out/empty /tmp
USER 7420:7420
ENV THALWEG_DATA_DIR=/var/lib/thalweg THALWEG_API=0.0.0.0:7420 THALWEG_ADDR=https://127.0.0.1:7420
VOLUME /var/lib/thalweg
EXPOSE 7420/tcp 7421/tcp 7421/udp
ENTRYPOINT ["/usr/bin/thalweg"]
CMD ["agent"]
