//! Finds the end of a value that is too long to hold.

/// Follows strings and brackets across the pieces of a text that is not held.
#[derive(Default)]
pub struct Measure {
    in_string: bool,
    escaped: bool,
    depth: usize,
}

impl Measure {
    /// The offset just past the quote that ends the string in which the text starts.
    pub fn end_of_string(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            if !std::mem::take(&mut self.escaped) {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..])?;
                if bytes[at] == b'"' {
                    return Some(at + 1);
                }
                self.escaped = true;
            }
            at += 1;
        }
        None
    }

    /// The offset of the comma or bracket after the child at which the text starts.
    pub fn end_of_child(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.in_string {
                at += self.end_of_string(&bytes[at..])?;
                self.in_string = false;
            }
            match bytes.get(at)? {
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' | b',' if self.depth == 0 => return Some(at),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            at += 1;
        }
    }
}
