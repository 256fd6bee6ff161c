//! Writes lines to a terminal or a file. All text is escaped here, so no section can forget to.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::escape;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();

const WIDTH: usize = 100;

pub struct Page<'a> {
    out: &'a mut dyn Write,
    color: bool,
    started: bool,
}

pub fn to_string(color: bool, write: impl FnOnce(&mut Page) -> io::Result<()>) -> String {
    let mut text = Vec::new();
    write(&mut Page::new(&mut text, color)).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&text).into_owned()
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut dyn Write, color: bool) -> Page<'a> {
        Page { out, color, started: false }
    }

    /// A blank line before a new block, except at the top.
    pub fn block(&mut self) -> io::Result<()> {
        if self.started { writeln!(self.out) } else { Ok(()) }
    }

    pub fn line(&mut self, indent: usize, text: &str) -> io::Result<()> {
        self.styled(indent, &[(PLAIN, text)])
    }

    /// One line, of parts in different styles.
    pub fn styled(&mut self, indent: usize, parts: &[(Style, &str)]) -> io::Result<()> {
        self.started = true;
        write!(self.out, "{:indent$}", "")?;
        for &(style, text) in parts {
            let style = if self.color { style } else { PLAIN };
            write!(self.out, "{style}{}{style:#}", escape(text))?;
        }
        writeln!(self.out)
    }

    /// A label such as `Fix: `, then prose that wraps beside it.
    pub fn paragraph(&mut self, indent: usize, (style, label): (Style, &str), text: &str) -> io::Result<()> {
        let hanging = indent + label.chars().count();
        let mut lines = vec![String::new()];
        for word in text.split(' ') {
            match lines.last_mut() {
                Some(line) if line.is_empty() => *line += word,
                Some(line) if hanging + line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
                _ => lines.push(word.to_owned()),
            }
        }
        self.styled(indent, &[(style, label), (PLAIN, &lines[0])])?;
        lines[1..].iter().try_for_each(|line| self.line(hanging, line))
    }
}
