"""What the models that compare instances with stored points share."""
