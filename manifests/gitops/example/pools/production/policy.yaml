# In production a person approves each move. Once the mode is Auto, balancing starts on weekday nights.
apiVersion: trimtab.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: default
spec:
  rebalancing:
    mode: Recommend
    maxMovesPerHour: 10
    windows:
      - {days: [Mon, Tue, Wed, Thu], start: "22:00", end: "05:00", timeZone: Europe/Berlin}
  migrations:
    maxConcurrent: 2
    haltAfterFailures: 2
