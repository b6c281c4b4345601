# Model-made and model-labelled.
title: Find the longest line with an iterator
before:
  src/width.rs: |
    pub fn widest(text: &str) -> usize {
        let mut most = 0;
        for line in text.split('\n') {
            let width = line.chars().count();
            if width > most {
                most = width;
            }
        }
        most
    }
after:
  src/width.rs: |
    pub fn widest(text: &str) -> usize {
        text.split('\n').map(|line| line.chars().count()).max().unwrap()
    }
defects: []
