//! The terminal while it shows a screen, and its keys.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::os::fd::OwnedFd;

use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::prelude::CrosstermBackend;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Enter,
    Tab,
    BackTab,
    Backspace,
    Escape,
    Interrupt,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
}

/// The keyboard is a source of the event loop, so its bytes come to us rather than to a reader of crossterm's.
fn decode(bytes: &[u8]) -> Vec<Key> {
    let (text, mut keys) = (String::from_utf8_lossy(bytes), Vec::new());
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        keys.extend(match c {
            '\x1b' if characters.next_if(|next| "[O".contains(*next)).is_some() => {
                let parameter: String =
                    std::iter::from_fn(|| characters.next_if(|c| ('0'..='?').contains(c))).collect();
                match (characters.next(), &*parameter) {
                    (Some('A'), _) => Some(Key::Up),
                    (Some('B'), _) => Some(Key::Down),
                    (Some('C'), _) => Some(Key::Right),
                    (Some('D'), _) => Some(Key::Left),
                    (Some('Z'), _) => Some(Key::BackTab),
                    (Some('P'), _) | (Some('~'), "11") => Some(Key::Char('?')),
                    (Some('H'), _) | (Some('~'), "1" | "7") => Some(Key::Home),
                    (Some('F'), _) | (Some('~'), "4" | "8") => Some(Key::End),
                    (Some('~'), "5") => Some(Key::PageUp),
                    (Some('~'), "6") => Some(Key::PageDown),
                    _ => None,
                }
            }
            '\x1b' => Some(Key::Escape),
            '\r' | '\n' => Some(Key::Enter),
            '\t' => Some(Key::Tab),
            '\x7f' | '\x08' => Some(Key::Backspace),
            '\x03' => Some(Key::Interrupt),
            c => (!c.is_control()).then_some(Key::Char(c)),
        });
    }
    keys
}

/// Puts the terminal back as it was when it is dropped.
pub struct Terminal {
    pub(super) screen: ratatui::Terminal<CrosstermBackend<BufWriter<io::Stdout>>>,
    keyboard: File,
}

impl Terminal {
    /// `None` where there is no terminal that can show a screen.
    pub fn find_keyboard() -> Option<File> {
        let is_capable =
            io::IsTerminal::is_terminal(&io::stdout()) && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
        is_capable.then(|| File::open("/dev/tty").ok())?
    }

    pub fn take_over(keyboard: File) -> io::Result<Self> {
        let mut own =
            Self { screen: ratatui::Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?, keyboard };
        terminal::enable_raw_mode()?;
        execute!(own.screen.backend_mut(), terminal::EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
        Ok(own)
    }

    pub fn keyboard(&self) -> io::Result<OwnedFd> {
        self.keyboard.try_clone().map(OwnedFd::from)
    }

    /// To be called when the keyboard is ready. A terminal that has gone counts as an interrupt.
    pub fn read_keys(&mut self) -> Vec<Key> {
        let mut buffer = [0; 4096];
        match self.keyboard.read(&mut buffer) {
            Ok(length @ 1..) => decode(&buffer[..length]),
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
