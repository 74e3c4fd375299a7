# Runs this workspace's flow from a Prefect work pool of type process, whose worker is on this machine:
#   prefect deploy --name nightly
# It needs no concurrency limit: a run cancels itself while another works.
# Without a work pool, use `ulmfit schedule`.

deployments:
  - name: nightly
    entrypoint: flows.run.reproduce
    schedules:
      - cron: 0 3 * * *
        timezone: UTC
    work_pool:
      name: ulmfit
