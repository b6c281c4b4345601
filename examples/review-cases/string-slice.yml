# Model-made and model-labelled.
title: Shorten long titles in the list
before:
  src/list.rs: |
    pub struct Note {
        pub id: u32,
        /// As the user typed it.
        pub title: String,
    }

    pub fn row(note: &Note) -> String {
        format!("{:>5}  {}", note.id, note.title)
    }
after:
  src/list.rs: |
    pub struct Note {
        pub id: u32,
        /// As the user typed it.
        pub title: String,
    }

    const WIDTH: usize = 40;

    fn shorten(title: &str) -> String {
        if title.len() <= WIDTH {
            return title.to_owned();
        }
        format!("{}...", &title[..WIDTH - 3])
    }

    pub fn row(note: &Note) -> String {
        format!("{:>5}  {}", note.id, shorten(&note.title))
    }
defects:
  - path: src/list.rs
    line: 13
    description: Slicing by bytes panics when the cut falls inside a character.
