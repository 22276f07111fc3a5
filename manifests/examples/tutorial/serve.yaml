# What `trimtab serve` runs in docs/tutorial.md.
manifests: pool  # The files in this folder are applied whenever they change.
drivers:
  - platform: simulator  # With steady load, and quick moves that never fail.
    args: [--interval=1, --poll=0.2, --drift-percent=0, --failure-percent=0, --seconds-per-gib=0.05]
