//! The thread that shows `top`'s profiles. Sorting rows, disassembling and a terminal that takes no output can all hold
//! it up, and the rings must not wait for that.

use super::run::Foreground;
use crate::threads;
use oxperf_analysis::parallel::lock;
use oxperf_analysis::profile::Profile;
use oxperf_base::Result;
use oxperf_capture::wait::{Driver, Wakeup};
use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{Scope, ScopedJoinHandle};

/// Where the profiles go. While the run lasts, it is called on a thread of its own. The defaults suit a screen without
/// keys.
pub trait ProfileScreen: Send {
    /// Is called when the run has started. Gives the descriptor that keys come from, if any.
    fn open(&mut self) -> Result<Option<OwnedFd>> {
        Ok(None)
    }

    /// Shows the latest profile.
    fn show(&mut self, profile: Profile) -> Result<()>;

    /// Takes what has come from the keyboard. Says whether the run goes on.
    fn press(&mut self, _typed: &[u8]) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }

    /// The terminal has another size.
    fn redraw(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gives the terminal back, before the run has anything to say.
    fn close(&mut self) {}

    /// Gets the last profile, after all else.
    fn show_last(&mut self, _profile: Profile) -> Result<()> {
        Ok(())
    }
}

/// What has happened since the screen last looked.
#[derive(Default)]
struct News {
    /// A newer one takes its place, so a screen that is held up costs no memory.
    profile: Option<Profile>,
    /// Each read of the keyboard apart, since an Escape that ends one is a key and not the start of a sequence.
    typed: Vec<Vec<u8>>,
    is_resized: bool,
    is_over: bool,
}

/// Where the other threads leave things for the screen, without waiting for it.
#[derive(Default)]
pub(super) struct Inbox {
    news: Mutex<Option<News>>,
    has_news: Condvar,
}

impl Inbox {
    pub fn post_profile(&self, profile: Profile) {
        self.post(|news| news.profile = Some(profile));
    }

    fn post(&self, add: impl FnOnce(&mut News)) {
        add(lock(&self.news).get_or_insert_default());
        self.has_news.notify_one();
    }

    fn wait(&self) -> News {
        let news = lock(&self.news);
        let mut news = self.has_news.wait_while(news, |news| news.is_none()).unwrap_or_else(PoisonError::into_inner);
        news.take().unwrap_or_default()
    }
}

/// Returns when the run is over, or the user leaves.
fn serve(screen: &mut dyn ProfileScreen, inbox: &Inbox) -> Result<()> {
    loop {
        let news = inbox.wait();
        if let Some(profile) = news.profile {
            screen.show(profile)?;
        }
        for typed in &news.typed {
            if screen.press(typed)?.is_break() {
                return Ok(());
            }
        }
        if news.is_over {
            return Ok(());
        }
        if news.is_resized {
            screen.redraw()?;
        }
    }
}

/// The side of the screen that the draining thread has. It only passes things on.
pub(super) struct ScreenThread<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    inbox: &'env Inbox,
    /// Until the thread has it.
    screen: Option<&'env mut dyn ProfileScreen>,
    thread: Option<ScopedJoinHandle<'scope, Result<()>>>,
    keyboard: Option<File>,
}

impl<'scope, 'env> ScreenThread<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, screen: &'env mut dyn ProfileScreen, inbox: &'env Inbox) -> Self {
        Self { scope, inbox, screen: Some(screen), thread: None, keyboard: None }
    }

    /// A terminal that has gone ends the run.
    fn pass_keys_on(&mut self) -> ControlFlow<()> {
        let mut typed = [0; 4096];
        let Some(Ok(length @ 1..)) = self.keyboard.as_mut().map(|keyboard| keyboard.read(&mut typed)) else {
            return ControlFlow::Break(());
        };
        self.inbox.post(|news| news.typed.push(typed[..length].to_vec()));
        ControlFlow::Continue(())
    }
}

impl Foreground for ScreenThread<'_, '_> {
    fn begin(&mut self, driver: &mut Driver) -> Result<()> {
        let Some(screen) = self.screen.take() else { return Ok(()) };
        if let Some(keyboard) = screen.open()? {
            driver.watch(Arc::new(keyboard.try_clone()?))?;
            self.keyboard = Some(keyboard.into());
        }
        let (thread_has_ended, held_by_thread) = std::io::pipe().map_err(threads::cannot_start)?;
        driver.stop_on(thread_has_ended.into())?;
        let inbox = self.inbox;
        let work = move || {
            let outcome = serve(screen, inbox);
            screen.close();
            drop(held_by_thread);
            outcome
        };
        let builder = threads::with_large_stack("oxperf-screen");
        self.thread = Some(builder.spawn_scoped(self.scope, work).map_err(threads::cannot_start)?);
        Ok(())
    }

    fn after_wakeup(&mut self, wakeup: &Wakeup) -> ControlFlow<()> {
        match wakeup {
            Wakeup::Ready(_) => return self.pass_keys_on(),
            Wakeup::Resized => self.inbox.post(|news| news.is_resized = true),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn end(&mut self) -> Result<()> {
        self.inbox.post(|news| news.is_over = true);
        match self.thread.take() {
            Some(thread) => threads::join_scoped(thread),
            None => Ok(()),
        }
    }
}

impl Drop for ScreenThread<'_, '_> {
    /// After a panic too, or the scope would wait for the thread for ever.
    fn drop(&mut self) {
        self.inbox.post(|news| news.is_over = true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_capture::wait::Signals;
    use std::io::Write;
    use std::sync::mpsc::{Receiver, channel};

    /// Is held up at each key until it is let go, and leaves at a `q`.
    struct SlowScreen {
        keyboard: Option<OwnedFd>,
        go_on: Receiver<()>,
        pressed: Vec<Vec<u8>>,
        is_closed: bool,
    }

    impl ProfileScreen for SlowScreen {
        fn open(&mut self) -> Result<Option<OwnedFd>> {
            Ok(self.keyboard.take())
        }

        fn show(&mut self, _: Profile) -> Result<()> {
            Ok(())
        }

        fn press(&mut self, typed: &[u8]) -> Result<ControlFlow<()>> {
            _ = self.go_on.recv();
            self.pressed.push(typed.to_vec());
            Ok(if typed == b"q" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        }

        fn close(&mut self) {
            self.is_closed = true;
        }
    }

    #[test]
    fn the_loop_goes_on_while_the_screen_is_held_up_and_ends_when_the_user_leaves() {
        let (keyboard, mut fingers) = std::io::pipe().unwrap();
        let (hold, go_on) = channel();
        let mut screen = SlowScreen { keyboard: Some(keyboard.into()), go_on, pressed: Vec::new(), is_closed: false };
        let mut driver = Driver::new(None, Signals::Left).unwrap();
        let inbox = Inbox::default();
        std::thread::scope(|scope| {
            let mut thread = ScreenThread::new(scope, &mut screen, &inbox);
            thread.begin(&mut driver).unwrap();
            for key in [b"\x1b", b"[", b"q"] {
                fingers.write_all(key).unwrap();
                assert!(thread.after_wakeup(&driver.wait().unwrap().unwrap()).is_continue());
            }
            drop(hold);
            assert_eq!(driver.wait().unwrap(), None);
            thread.end().unwrap();
        });
        assert_eq!(screen.pressed, [b"\x1b", b"[", b"q"]);
        assert!(screen.is_closed);
    }
}
