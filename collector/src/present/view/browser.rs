//! Shows a file in the user's browser.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// An opener that has not failed by then is taken to be the browser itself.
const FAILURE_WAIT: Duration = Duration::from_secs(1);

/// Tries the commands in `BROWSER`, and then `xdg-open`. Returns whether one worked.
pub fn open_in_browser(page: &Path) -> bool {
    let Ok(page) = path::absolute(page) else { return false };
    let preferred = env::var("BROWSER").unwrap_or_default();
    preferred.split(':').chain(["xdg-open"]).any(|opener| {
        let mut words = opener.split_whitespace().filter(|&word| word != "%s");
        words.next().is_some_and(|program| starts(Command::new(program).args(words).arg(&page)))
    })
}

fn starts(opener: &mut Command) -> bool {
    opener.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let Ok(mut child) = opener.spawn() else { return false };
    let began = Instant::now();
    while began.elapsed() < FAILURE_WAIT {
        if let Ok(Some(status)) = child.try_wait() {
            return status.success();
        }
        sleep(Duration::from_millis(10));
    }
    true
}
