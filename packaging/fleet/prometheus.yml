# Scrapes `smolder serve` and `smolder push`. Leave out `authorization` if serve has no token.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: smolder
    authorization:
      credentials_file: smolder.token
    static_configs:
      - targets: ["localhost:9765"]

  - job_name: smolder-push
    static_configs:
      - targets: ["localhost:9766"]
