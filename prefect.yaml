# Runs this workspace's flow from a Prefect work pool of type process, whose worker is on this machine:
#   prefect deploy --name nightly
# Without a work pool, use `ulmfit schedule`.

deployments:
  - name: nightly
    entrypoint: flows.run.reproduce
    schedules:
      - cron: 0 3 * * *
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: ulmfit
