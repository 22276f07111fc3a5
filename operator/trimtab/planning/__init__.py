"""The planner: a snapshot, a policy and a time go in, and an explained plan comes out."""
