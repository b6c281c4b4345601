# Model-made and model-labelled.
title: Add the extension when naming a backup
before:
  src/backup.c: |
    #include <stdlib.h>
    #include <string.h>

    /* The caller frees the result. NULL if there is no memory. */
    char *backup_name(const char *path) {
        size_t length = strlen(path);
        char *name = malloc(length + 2);
        if (name == NULL) return NULL;
        memcpy(name, path, length);
        strcpy(name + length, "~");
        return name;
    }
after:
  src/backup.c: |
    #include <stdlib.h>
    #include <string.h>

    /* The caller frees the result. NULL if there is no memory. */
    char *backup_name(const char *path) {
        size_t length = strlen(path);
        char *name = malloc(length + strlen(".bak"));
        if (name == NULL) return NULL;
        memcpy(name, path, length);
        strcpy(name + length, ".bak");
        return name;
    }
defects:
  - path: src/backup.c
    line: 7
    description: There is no room for the final NUL, so strcpy writes one byte past the buffer.
