//! Runs the browser from the event loop.

use oxperf_base::{Error, Result};
use oxperf_capture::wait::{Driver, Signals, Wakeup};
use oxperf_views::browser::{Awaited, Browser, Terminal};
use std::fs::File;
use std::sync::Arc;

/// `None` where text is to be printed.
pub fn keyboard(wants_text: bool, wants_screen: bool) -> Result<Option<File>> {
    let keyboard = Terminal::find_keyboard().filter(|_| !wants_text);
    if wants_screen && keyboard.is_none() {
        return Err(Error::new("`--tui` needs a terminal").help("leave it out to get text, or set TERM"));
    }
    Ok(keyboard)
}

/// Returns when the user leaves, or a signal says so.
pub fn browse(mut browser: Browser, keyboard: File) -> Result<()> {
    let mut driver = Driver::new(None, Signals::Taken)?;
    let mut terminal = Terminal::take_over(keyboard)?;
    driver.watch(Arc::new(terminal.keyboard()?))?;
    browser.run(&mut terminal, || {
        Ok(match driver.wait()? {
            Some(Wakeup::Ready(_)) => Awaited::Keys,
            Some(_) => Awaited::Other,
            None => Awaited::Stop,
        })
    })?;
    // Freeing millions of names one by one would only delay the exit.
    std::mem::forget(browser);
    Ok(())
}
