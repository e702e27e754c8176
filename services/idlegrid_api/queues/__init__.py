"""The operator's view of the broker. Nothing here needs a coordinator or the database.

broker      connections of its own, and the management API
census      which queues there are, and how deep; the metrics
parked      peek, replay and purge
letters     what a parked message says about itself
"""
