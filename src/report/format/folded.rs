//! One line for each stack: `process;outermost;...;leaf WEIGHT`.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::spec::{Format, Output, Writer};
use crate::profile::ModuleKind;
use crate::report::analysis::call_tree::{Item, Visit};
use crate::report::analysis::limits;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    check_size: limits::check_stacks,
    ..Format::new(
        "folded",
        "One line for each stack, for speedscope and flame graph tools",
        Output::TextExport,
        Writer::Stream(write),
    )
};

pub const KERNEL_SUFFIX: &str = "_[k]";

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let frames = frame_names(view);
    let lacks_processes =
        view.options.by.is_none() && view.profile.import_that(|import| import.lacks_threads).is_some();
    let (mut line, mut lengths) = (String::new(), Vec::new());
    for visit in view.tree.walk() {
        let Visit::Enter(index) = visit else {
            line.truncate(lengths.pop().unwrap_or(0));
            continue;
        };
        let node = &view.tree.nodes[index];
        lengths.push(line.len());
        if lacks_processes && lengths.len() == 1 && node.own.samples == 0 {
            continue;
        } else if !line.is_empty() {
            line.push(';');
        }
        line += &frames[&node.item];
        if node.own.samples > 0 {
            writeln!(out, "{line} {}", node.own.weight)?;
        }
    }
    Ok(())
}

/// The name of each item in the tree. If two functions with one name share a caller, the lighter gets its file or
/// module added, since readers would merge them.
pub fn frame_names(view: &View<'_>) -> FxHashMap<Item, String> {
    let nodes = &view.tree.nodes;
    let mut ambiguous = FxHashSet::default();
    for children in (0..nodes.len()).map(|node| view.tree.children(node)).filter(|children| children.len() > 1) {
        let mut siblings = FxHashSet::default();
        for child in children {
            if let Item::Function(function) = nodes[child].item
                && !siblings.insert(view.names.name(function))
            {
                ambiguous.insert(function);
            }
        }
    }
    let name = |item| {
        let Item::Function(function) = item else { return escaped(&view.name(item)) };
        let (plain, module) = (view.names.name(function), view.profile.module_of(function));
        let mut name = plain.to_owned();
        if ambiguous.contains(&function) {
            name = Some(view.names.qualified(function))
                .filter(|name| name != plain)
                .unwrap_or_else(|| format!("{plain} ({})", module.name()));
        }
        escaped(&printable(&name)) + if module.kind() == ModuleKind::Kernel { KERNEL_SUFFIX } else { "" }
    };
    let mut names = FxHashMap::default();
    for node in &nodes[1..] {
        names.entry(node.item).or_insert_with(|| name(node.item));
    }
    names
}

/// The format has no escapes, so what its readers would take for syntax becomes a look-alike.
fn escaped(name: &str) -> String {
    let name = name.trim().replace(';', "；");
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let name = match name.rsplit_once(' ') {
        Some((start, last)) if is_number(last) => format!("{start}\u{a0}{last}"),
        _ => name,
    };
    match name.strip_prefix('#') {
        Some(rest) if rest.is_empty() || rest.starts_with(' ') => format!("＃{rest}"),
        _ if name.is_empty() => "[unnamed]".into(),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::escaped;

    #[test]
    fn a_name_cannot_split_a_frame_add_a_count_or_start_a_comment() {
        assert_eq!(["[u8; 4]", "pass 2", "# x", " "].map(escaped), ["[u8； 4]", "pass\u{a0}2", "＃ x", "[unnamed]"]);
    }
}
