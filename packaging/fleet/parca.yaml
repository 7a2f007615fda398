# The scrape_configs of Parca's configuration, for `smolder serve --token-file`. Smolder has only the CPU path.
scrape_configs:
  - job_name: smolder
    scrape_interval: 10s
    authorization:
      credentials_file: /etc/parca/smolder.token
    static_configs:
      - targets: ["localhost:9765"]
    profiling_config:
      pprof_config:
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
