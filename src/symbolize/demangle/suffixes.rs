//! The suffixes that compilers give to the parts and copies of a function.

/// Pieces of a function's body. No call enters them.
const PIECES: [&str; 4] = ["cold", "warm", "eh", "__part"];
/// The pieces of a coroutine. Only mangled names have them, so a Go function may be called `cleanup`.
const COROUTINE_PIECES: [&str; 4] = ["actor", "resume", "destroy", "cleanup"];
const COPIES: [&str; 4] = ["localalias", "argprom", "argelim", "ifunc"];
const NUMBERED_COPIES: [&str; 6] = ["isra", "constprop", "part", "specialized", "clone", "memprof"];
/// Their numbers tell apart static functions of one name.
const UNIQUE_TAGS: [&str; 3] = ["llvm", "lto_priv", "__uniq"];

/// `parse` for `parse.isra.0.cold`.
pub fn without_clone_suffixes(name: &str) -> &str {
    // Go adds this one suffix only, and its names have dots of their own.
    if let Some(go) = name.strip_suffix(".abi0") {
        return go;
    }
    let mut whole = name;
    while let Some(shorter) = without_last_suffix(whole).filter(|shorter| !shorter.is_empty()) {
        whole = shorter;
    }
    gcc_coroutine(whole).unwrap_or(whole)
}

fn without_last_suffix(name: &str) -> Option<&str> {
    let unnumbered = without_number(name);
    let Some((rest, word)) = unnumbered.unwrap_or(name).rsplit_once('.') else {
        // A nested function, or a static one that was renamed as files were merged.
        return unnumbered;
    };
    let is_suffix = PIECES.contains(&word)
        || COPIES.contains(&word)
        || unnumbered.is_some() && (NUMBERED_COPIES.contains(&word) || UNIQUE_TAGS.contains(&word))
        || name.starts_with("_Z") && unnumbered.is_none() && COROUTINE_PIECES.contains(&word);
    if is_suffix { Some(rest) } else { unnumbered.filter(|name| super::legacy_rust_hash(name).is_some()) }
}

fn without_number(name: &str) -> Option<&str> {
    let (rest, number) = name.rsplit_once('.')?;
    (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(rest)
}

/// GCC moves a coroutine's body into functions that take a `NAME.Frame`. This gives the coroutine's `NAME`.
fn gcc_coroutine(name: &str) -> Option<&str> {
    let start = name.strip_suffix(".Frame")?;
    let is_after_its_length = |&at: &usize| {
        start.as_bytes()[at - 1].is_ascii_digit()
            && start[..at].ends_with(&(start.len() - at + ".Frame".len()).to_string())
    };
    (1..start.len()).find(is_after_its_length).map(|at| &start[at..])
}

/// Whether the symbol is a piece of a function that is jumped to or resumed, and so no entry of it.
pub fn is_piece(name: &str) -> bool {
    let is_piece = |word: &str| PIECES.contains(&word) || COROUTINE_PIECES.contains(&word);
    without_clone_suffixes(name) != name && name.split('.').skip(1).any(is_piece)
}

/// The suffix that makes a static function's name unique in its program, such as `.llvm.123`.
pub fn unique_tag(name: &str) -> Option<&str> {
    let suffixes = name.strip_prefix(without_clone_suffixes(name))?;
    let rest = suffixes.strip_prefix('.')?;
    let rest = UNIQUE_TAGS.iter().find_map(|tag| rest.strip_prefix(tag)?.strip_prefix('.')).unwrap_or(rest);
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    (digits > 0).then(|| &suffixes[..suffixes.len() - rest.len() + digits])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compilers_suffixes_are_removed() {
        let all = ".isra.0.constprop.12.lto_priv.0.cold .llvm.123 .__uniq.4.llvm.5.__part.6 .eh .cold.2 .7 .7.cold";
        for suffixes in all.split(' ') {
            assert_eq!(without_clone_suffixes(&format!("parse{suffixes}")), "parse");
        }
        assert_eq!(without_clone_suffixes("runtime.clone.abi0"), "runtime.clone");
    }

    #[test]
    fn other_dots_belong_to_the_name() {
        for name in ["main._omp_fn.0", "main.func1", "main.init.0", "maps.clone", "main.cleanup", "f.resolver", ".cold"]
        {
            assert_eq!(without_clone_suffixes(name), name);
        }
    }

    #[test]
    fn a_coroutine_is_one_function() {
        let gcc_12 = "_Z4pumpPZ4pumpiE14_Z4pumpi.Frame.actor.cold";
        for name in [gcc_12, "_Z4pumpP14_Z4pumpi.Frame.destroy", "_Z4pumpi.resume", "_Z4pumpi.cleanup"] {
            assert_eq!((without_clone_suffixes(name), is_piece(name)), ("_Z4pumpi", true));
        }
        assert!(!is_piece("_Z4pumpi.isra.0"));
    }

    #[test]
    fn only_a_tag_on_the_function_itself_tells_it_apart() {
        let tags =
            ["f.llvm.12.cold.1", "f.__uniq.3.llvm.4", "f.5", "f.part.0.lto_priv.1", "f.cold", "f"].map(unique_tag);
        assert_eq!(tags, [Some(".llvm.12"), Some(".__uniq.3"), Some(".5"), None, None, None]);
    }
}
