"""Running each camera's front end as a Ray actor. Only requests and reports cross the network."""
