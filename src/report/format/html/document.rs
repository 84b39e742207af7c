//! The HTML around the data: the style, the script, and a policy that lets nothing else run or load.

use std::io::{self, BufWriter, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

macro_rules! web {
    ($($path:literal)*) => { [$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", $path)))),*] };
}

/// A module comes after those that it imports.
const MODULES: &[(&str, &str)] = &web![
    "data.js" "text.js" "state.js"
    "analysis/cached.js" "analysis/profile.js" "analysis/tree.js" "analysis/patterns.js" "analysis/recursion.js"
    "analysis/reshape.js" "analysis/costs.js" "analysis/picking.js" "analysis/selection.js" "analysis/own_costs.js"
    "analysis/annotation.js" "analysis/calls.js" "analysis/callers.js" "analysis/waits.js" "analysis/statistics.js"
    "analysis/changes.js" "analysis/boxes.js" "analysis/tracks.js"
    "views/dom.js" "views/parts.js" "views/canvas.js" "views/table.js" "views/tabs.js" "views/header.js" "views/filter_form.js" "views/filter_bar.js"
    "views/toolbar.js" "views/track_painter.js" "views/timeline.js" "views/flame_painter.js" "views/flame.js" "views/functions.js"
    "views/waits.js" "views/changes.js" "views/overview.js" "views/callers.js" "views/source.js"
    "views/instructions.js" "views/side_pane.js" "views/main_pane.js"
    "main.js"
];
const STYLES: &[(&str, &str)] = &web!["style/theme.css" "style/layout.css" "style/parts.css"];

/// A module as a closure that yields its exports. This takes the place of a bundler, so that building needs no Node.
/// It relies on exports being declarations, with names that no other module exports.
fn enclosed(module: &str) -> String {
    let (mut body, mut names, mut is_in_import) = (String::new(), Vec::new(), false);
    for line in module.lines() {
        if is_in_import || line.starts_with("import ") {
            is_in_import = !line.ends_with(';');
            continue;
        }
        let exported = line.strip_prefix("export ");
        let words = exported.into_iter().flat_map(|declaration| declaration.split([' ', '(']));
        names.extend(words.filter(|&word| word != "async").nth(1));
        body.extend([exported.unwrap_or(line), "\n"]);
    }
    let names = names.join(", ");
    format!("const {{ {names} }} = (() => {{\n{body}return {{ {names} }};\n}})();\n")
}

pub fn write(data: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    let script: String = MODULES.iter().map(|(_, module)| enclosed(module)).collect();
    // A browser hashes the text with its line ends made `\n`, whatever a checkout has made of them.
    let style: String = STYLES.iter().flat_map(|(_, sheet)| sheet.lines()).flat_map(|line| [line, "\n"]).collect();
    let [script_hash, style_hash] = [&script, &style].map(|text| STANDARD.encode(Sha256::digest(text)));
    write!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>pmcprof</title>
<style>{style}</style>
<body>
<p id="waiting">This is a profile from pmcprof. If nothing else appears, the file is cut off or its script is blocked: download it, and open it from disk.</p>
<script id="data" type="application/gzip">"#
    )?;
    // As Base64, no text of the target's can end the element or pass for markup.
    let mut packed =
        BufWriter::new(GzEncoder::new(EncoderWriter::new(&mut *out, &STANDARD), flate2::Compression::default()));
    serde_json::to_writer(&mut packed, data)?;
    packed.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.finish()?;
    writeln!(out, "</script>\n<script type=\"module\">{script}</script>\n</html>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_keeps_its_private_names_to_itself() {
        let module =
            "import {\n  a,\n} from \"./a.js\";\nconst b = 1;\nexport async function c() {}\nexport const D = b;\n";
        let expected =
            "const { c, D } = (() => {\nconst b = 1;\nasync function c() {}\nconst D = b;\nreturn { c, D };\n})();\n";
        assert_eq!(enclosed(module), expected);
    }

    #[test]
    fn each_module_comes_after_its_imports_and_cannot_end_the_script() {
        for (index, (path, module)) in MODULES.iter().enumerate() {
            assert!(!module.contains("</script") && !module.contains("<!--"), "{path}");
            let folder = path.rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
            for import in module.lines().filter_map(|line| line.strip_suffix("\";")?.split_once(" from \"")) {
                let imported =
                    import.1.strip_prefix("../").map_or_else(|| import.1.replace("./", &folder), String::from);
                assert!(MODULES[..index].iter().any(|(earlier, _)| *earlier == imported), "{path} imports {imported}");
            }
        }
    }
}
