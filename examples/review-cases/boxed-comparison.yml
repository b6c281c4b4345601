# Model-made and model-labelled.
title: Use database ids for users
before:
  src/main/java/forum/User.java: |
    package forum;

    public record User(long id, String name) {}
  src/main/java/forum/Post.java: |
    package forum;

    public record Post(long authorId, String text) {
        public Post {
            if (text.isBlank()) throw new IllegalArgumentException("A post needs text");
        }

        public boolean mayBeEditedBy(User user) {
            return authorId == user.id();
        }
    }
after:
  src/main/java/forum/User.java: |
    package forum;

    /** The id is null until the user has been saved. */
    public record User(Long id, String name) {}
  src/main/java/forum/Post.java: |
    package forum;

    public record Post(Long authorId, String text) {
        public Post {
            if (text.isBlank()) throw new IllegalArgumentException("A post needs text");
        }

        public boolean mayBeEditedBy(User user) {
            return authorId != null && authorId == user.id();
        }
    }
defects:
  - path: src/main/java/forum/Post.java
    line: 9
    description: Two Longs are compared by reference, so authors with an id over 127 cannot edit their posts.
