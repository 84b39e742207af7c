//! The full-screen view of `top`, and its keys.

use std::io;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use ratatui::Frame;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Table, TableState};

use super::Args;
use crate::cli::output::{Committed, PRIVATE, PendingFile, reason};
use crate::profile::{Chunk, EventId, ModuleId};
use crate::report::analysis::live::Live;
use crate::report::format::top::{Row, Snapshot, snapshot};

const KEYS: &str = "Enter callers  s sort  / filter  e event  p pause  w save  q quit";

#[derive(Default)]
struct Screen {
    live: Live,
    snapshot: Snapshot,
    event: EventId,
    sorts_by_total: bool,
    is_paused: bool,
    filter: String,
    is_typing: bool,
    /// The function whose callers and callees are shown.
    opened: Option<(ModuleId, String)>,
    table: TableState,
    message: String,
}

pub fn show(args: &Args, chunks: &Receiver<Chunk>) -> io::Result<()> {
    // A panic restores the terminal too, through the hook that this installs.
    let shown = ratatui::try_init().and_then(|mut terminal| {
        // A panic that naming recovers from must leave the screen as it is.
        crate::symbolize::install_panic_hook();
        let mut screen = Screen { table: TableState::new().with_selected(0), ..Screen::default() };
        let mut updated = Instant::now();
        loop {
            loop {
                match chunks.try_recv() {
                    Ok(chunk) => screen.live.add(chunk),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return Ok(()),
                }
            }
            if updated.elapsed() >= args.interval || screen.snapshot.rows.is_empty() {
                if !screen.is_paused {
                    screen.update();
                }
                screen.live.age(std::mem::replace(&mut updated, Instant::now()).elapsed());
            }
            terminal.draw(|frame| screen.draw(frame))?;
            if event::poll(Duration::from_millis(100))?
                && let Event::Key(key) = event::read()?
                && !screen.press(key, args)
            {
                return Ok(());
            }
        }
    });
    let _ = ratatui::try_restore();
    shown
}

impl Screen {
    fn update(&mut self) {
        self.snapshot = snapshot(&self.live, self.event, self.opened.as_ref());
    }

    /// While a function is open, each row comes with its role: caller or callee.
    fn rows(&self) -> Vec<(&'static str, &Row)> {
        if self.opened.is_some() {
            let callers = self.snapshot.callers.iter().map(|row| ("caller  ", row));
            return callers.chain(self.snapshot.callees.iter().map(|row| ("callee  ", row))).collect();
        }
        let filter = self.filter.to_lowercase();
        let matches =
            |row: &&Row| row.name.to_lowercase().contains(&filter) || row.module.to_lowercase().contains(&filter);
        let mut rows: Vec<_> = self.snapshot.rows.iter().filter(matches).map(|row| ("", row)).collect();
        if self.sorts_by_total {
            rows.sort_by(|a, b| b.1.total.total_cmp(&a.1.total));
        }
        rows
    }

    /// Returns whether to go on.
    fn press(&mut self, key: KeyEvent, args: &Args) -> bool {
        self.message.clear();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char(c) if self.is_typing => self.filter.push(c),
            KeyCode::Backspace if self.is_typing => drop(self.filter.pop()),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc | KeyCode::Left if self.opened.is_some() => self.open(None),
            KeyCode::Esc => (self.is_typing, self.filter) = (false, String::new()),
            KeyCode::Enter | KeyCode::Right => {
                let chosen =
                    self.rows().get(self.table.selected().unwrap_or(0)).and_then(|(_, row)| row.function.clone());
                if chosen.is_some() {
                    self.open(chosen);
                }
            }
            KeyCode::Up => self.table.select_previous(),
            KeyCode::Down => self.table.select_next(),
            KeyCode::PageUp => self.table.scroll_up_by(20),
            KeyCode::PageDown => self.table.scroll_down_by(20),
            KeyCode::Char(c) => match c.to_ascii_lowercase() {
                'q' => return false,
                's' => self.sorts_by_total ^= true,
                'p' | ' ' => self.is_paused ^= true,
                '/' => (self.is_typing, self.opened) = (true, None),
                'e' => {
                    self.event = self.live.events().find(|&event| event > self.event).unwrap_or_default();
                    self.update();
                }
                'w' => self.save(args),
                _ => {}
            },
            _ => {}
        }
        true
    }

    fn open(&mut self, function: Option<(ModuleId, String)>) {
        self.opened = function;
        self.table.select_first();
        self.update();
    }

    fn save(&mut self, args: &Args) {
        let saved = PendingFile::create(&args.output, PRIVATE)
            .and_then(|pending| self.live.save(&pending.file).and_then(|()| pending.commit_keeping_old()));
        let name = args.output.display();
        self.message = match saved {
            Ok(Committed::AsNamed) => format!("saved {name}"),
            Ok(Committed::Beside(path)) => format!("{name} is being recorded; saved {}", path.display()),
            Err(error) => format!("cannot write {name}: {}", reason(&error)),
        };
    }

    fn draw(&mut self, frame: &mut Frame<'_>) {
        let [title, idle, status, body, footer] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(self.snapshot.idle.is_some().into()),
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
        ])
        .areas(frame.area());
        frame.render_widget(Line::from(self.snapshot.title.as_str()).bold(), title);
        frame.render_widget(Line::from(self.snapshot.idle.as_deref().unwrap_or_default()), idle);
        let mut state = match &self.opened {
            Some((_, name)) => format!("callers and callees of {name}; Esc goes back"),
            None => format!("sorted by {}", if self.sorts_by_total { "total" } else { "self" }),
        };
        if self.is_typing || !self.filter.is_empty() && self.opened.is_none() {
            state += &format!(", filter: {}{}", self.filter, if self.is_typing { "_" } else { "" });
        }
        frame.render_widget(Line::from(state + if self.is_paused { ", paused" } else { "" }), status);

        let percent = |share: f64| format!("{:5.1}%", 100.0 * share);
        let cells = |(role, row): (&str, &Row)| {
            widgets::Row::new([percent(row.own), percent(row.total), format!("{role}{}", row.name), row.module.clone()])
        };
        let widths = [Constraint::Length(7), Constraint::Length(7), Constraint::Fill(3), Constraint::Fill(1)];
        let table = Table::new(self.rows().into_iter().map(cells), widths)
            .header(widgets::Row::new(["  self", " total", "name", "module"]).bold());
        if self.table.selected().is_none() {
            self.table.select_first();
        }
        frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), body, &mut self.table);
        frame.render_widget(Line::from(if self.message.is_empty() { KEYS } else { &self.message }).reversed(), footer);
    }
}
