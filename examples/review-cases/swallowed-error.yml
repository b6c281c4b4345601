# Model-made and model-labelled.
title: Keep archiving when one upload fails
before:
  jobs/archive.py: |
    import logging

    log = logging.getLogger(__name__)


    def archive(folder, bucket):
        """Moves the finished reports to the bucket."""
        for path in sorted(folder.glob("*.csv")):
            bucket.put(path.name, path.read_bytes())
            path.unlink()
        log.info("archived %s", folder)
after:
  jobs/archive.py: |
    import logging

    log = logging.getLogger(__name__)


    def archive(folder, bucket):
        """Moves the finished reports to the bucket."""
        for path in sorted(folder.glob("*.csv")):
            try:
                bucket.put(path.name, path.read_bytes())
            except OSError:
                log.exception("could not upload %s", path.name)
            path.unlink()
        log.info("archived %s", folder)
defects:
  - path: jobs/archive.py
    line: 11
    endLine: 13
    description: A report whose upload failed is deleted anyway.
