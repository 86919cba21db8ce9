//! The terminal while it shows a screen, and its keys.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::mem::ManuallyDrop;
use std::os::fd::OwnedFd;

use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::prelude::CrosstermBackend;

/// A key that the user has pressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    /// One that prints.
    Char(char),
    /// Enter, or Return.
    Enter,
    /// Tab.
    Tab,
    /// Shift and Tab.
    BackTab,
    /// Backspace.
    Backspace,
    /// Escape by itself.
    Escape,
    /// Ctrl-C.
    Interrupt,
    /// The arrow up.
    Up,
    /// The arrow down.
    Down,
    /// The arrow to the left.
    Left,
    /// The arrow to the right.
    Right,
    /// Page Up.
    PageUp,
    /// Page Down.
    PageDown,
    /// Home.
    Home,
    /// End.
    End,
}

/// The key of an escape sequence, by its last character and the digits before that.
fn decode_sequence(last: char, parameter: &str) -> Option<Key> {
    Some(match (last, parameter) {
        ('A', _) => Key::Up,
        ('B', _) => Key::Down,
        ('C', _) => Key::Right,
        ('D', _) => Key::Left,
        ('Z', _) => Key::BackTab,
        // F1
        ('P', _) | ('~', "11") => Key::Char('?'),
        ('H', _) | ('~', "1" | "7") => Key::Home,
        ('F', _) | ('~', "4" | "8") => Key::End,
        ('~', "5") => Key::PageUp,
        ('~', "6") => Key::PageDown,
        _ => return None,
    })
}

/// The keyboard is a source of the event loop, so its bytes come to us rather than to a reader of crossterm's.
pub fn decode_keys(bytes: &[u8]) -> Vec<Key> {
    let text = String::from_utf8_lossy(bytes);
    let mut characters = text.chars().peekable();
    let mut keys = Vec::new();
    while let Some(character) = characters.next() {
        if character == '\x1b' && characters.next_if(|next| matches!(next, '[' | 'O')).is_some() {
            let parameter: String =
                std::iter::from_fn(|| characters.next_if(|next| ('0'..='?').contains(next))).collect();
            keys.extend(characters.next().and_then(|last| decode_sequence(last, &parameter)));
            continue;
        }
        keys.push(match character {
            '\x1b' => Key::Escape,
            '\r' | '\n' => Key::Enter,
            '\t' => Key::Tab,
            '\x7f' | '\x08' => Key::Backspace,
            '\x03' => Key::Interrupt,
            _ if character.is_control() => continue,
            _ => Key::Char(character),
        });
    }
    keys
}

/// Puts the terminal back as it was when it is dropped.
pub struct Terminal {
    /// Never dropped: that would print its failure to a terminal that has hung up, and panic.
    pub(super) screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<io::Stdout>>>>,
    keyboard: File,
}

impl Terminal {
    /// `None` where there is no terminal that can show a screen.
    pub fn find_keyboard() -> Option<File> {
        let is_capable =
            io::IsTerminal::is_terminal(&io::stdout()) && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
        if is_capable { File::open("/dev/tty").ok() } else { None }
    }

    /// Switches to the alternate screen, and to single keys without echo.
    pub fn take_over(keyboard: File) -> io::Result<Self> {
        let screen = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
        let mut taken = Self { screen: ManuallyDrop::new(screen), keyboard };
        terminal::enable_raw_mode()?;
        execute!(
            taken.screen.backend_mut(),
            terminal::EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All)
        )?;
        Ok(taken)
    }

    /// For the event loop to watch.
    pub fn keyboard(&self) -> io::Result<OwnedFd> {
        self.keyboard.try_clone().map(OwnedFd::from)
    }

    /// To be called when the keyboard is ready. A terminal that has gone counts as an interrupt.
    pub fn read_keys(&mut self) -> Vec<Key> {
        let mut buffer = [0; 4096];
        match self.keyboard.read(&mut buffer) {
            Ok(length @ 1..) => decode_keys(&buffer[..length]),
            _ => vec![Key::Interrupt],
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = execute!(self.screen.backend_mut(), terminal::LeaveAlternateScreen, cursor::Show);
        _ = terminal::disable_raw_mode();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_one_key_and_unknown_ones_none() {
        let keys = decode_keys(b"a\x1b[1;5A\x1bOP\x1b[6~\x1b[99~\x01\r\x1b");
        assert_eq!(keys, [Key::Char('a'), Key::Up, Key::Char('?'), Key::PageDown, Key::Enter, Key::Escape]);
    }
}
