//! Reads OCaml's names.
//!
//! Version 4 writes `Stdlib.List.map` as `camlStdlib__List__map_123`. Version 5 puts `.` before the
//! function, or else `$`, and then it doubles the `$` that starts a character's code.

use crate::symbolize::frame::FunctionName;

pub fn demangle(mangled: &str) -> Option<FunctionName> {
    let is_module = |name: &str| name.starts_with(|c: char| c.is_ascii_uppercase());
    let mut rest = mangled.strip_prefix("caml").filter(|rest| is_module(rest))?;
    let (mut name, mut escape) = (String::new(), "$");
    while is_module(rest)
        && let Some(end) =
            (0..rest.len()).find(|&at| matches!(rest.as_bytes()[at..], [b'.' | b'$', ..] | [b'_', b'_', ..]))
    {
        let (module, after) = rest.split_at(end);
        escape = if after.starts_with('$') { "$$" } else { escape };
        name.extend([module, "."]);
        rest = after.strip_prefix("__").unwrap_or(&after[1..]);
    }
    if name.is_empty() || rest.is_empty() {
        return None;
    }
    // The number tells apart functions of one name. It is all that an anonymous function has.
    let is_numbered =
        |&(function, number): &(&str, &str)| number.parse::<u32>().is_ok() && !["", "fun"].contains(&function);
    let (function, number) = rest.rsplit_once('_').filter(is_numbered).unwrap_or((rest, ""));
    Some(FunctionName { name: name + &unescaped(function, escape)?, distinction: number.into() })
}

fn unescaped(text: &str, escape: &str) -> Option<String> {
    let mut pieces = text.split(escape);
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, plain) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok().filter(|byte| !byte.is_ascii_control())?);
        bytes.extend(plain.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_of_each_version_are_read() {
        for (mangled, name) in [
            ("camlStdlib__String__trim_269", "Stdlib.String.trim"),
            ("camlStdlib__String.trim_269", "Stdlib.String.trim"),
            ("camlStdlib__Buffer$add_char_12", "Stdlib.Buffer.add_char"),
            ("camlStdlib__$5e$5e_444", "Stdlib.^^"),
            ("camlStdlib.$40_197", "Stdlib.@"),
            ("camlStdlib$$$40_197", "Stdlib.@"),
            ("camlStdlib__Printf__k$27_197", "Stdlib.Printf.k'"),
            ("camlGrid___two__words_2_80", "Grid._two__words_2"),
            ("camlStdlib__Set__fun_1141", "Stdlib.Set.fun_1141"),
            ("camlStdlib__Weak__entry", "Stdlib.Weak.entry"),
        ] {
            assert_eq!(demangle(mangled).unwrap().name, name);
        }
    }

    #[test]
    fn shadowed_functions_stay_apart() {
        assert_ne!(demangle("camlGrid__loop_80"), demangle("camlGrid__loop_91"));
    }

    #[test]
    fn the_runtime_keeps_its_names() {
        assert_eq!(
            ["caml_apply2", "caml_system__code_begin", "camlGrid", "camlGrid__$2"].map(demangle),
            [const { None }; 4]
        );
    }
}
