//! Opens a file in the user's browser.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// An opener that is still running after this long is the browser itself.
const PATIENCE: Duration = Duration::from_secs(1);

/// Tries the commands in `$BROWSER`, and then the desktop's. Says whether one has worked.
pub fn open(path: &Path) -> bool {
    let chosen = env::var("BROWSER").unwrap_or_default();
    // Without a desktop, xdg-open would start a text browser, which can't run the page.
    let has_desktop =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some_and(|value| !value.is_empty()));
    let mut commands =
        chosen.split(':').filter(|command| !command.trim().is_empty()).chain(has_desktop.then_some("xdg-open"));
    commands.any(|command| starts(command, path))
}

/// `%s` in the command stands for the path, which otherwise comes last.
fn starts(command: &str, path: &Path) -> bool {
    let mut words: Vec<_> =
        if Path::new(command).is_file() { vec![command] } else { command.split_whitespace().collect() };
    words.extend((!words.contains(&"%s")).then_some("%s"));
    let arguments = words[1..].iter().map(|&word| if word == "%s" { path } else { Path::new(word) });
    let mut opener = Command::new(words[0]);
    // In a group of its own, the browser outlives a Ctrl-C in this terminal.
    opener.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let Ok(mut child) = opener.spawn() else { return false };
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Ok(Some(status)) = child.try_wait() {
            return status.success();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
