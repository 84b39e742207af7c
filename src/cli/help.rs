//! `pmcprof completions` and `pmcprof man`, both made from the flags themselves.

use std::io::{self, Write};

use anyhow::Result;
use clap::Command;
use clap_mangen::Man;

use super::output;

/// Print the script with which a shell completes pmcprof's commands and flags
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof completions bash >~/.local/share/bash-completion/completions/pmcprof
  pmcprof completions fish >~/.config/fish/completions/pmcprof.fish
  pmcprof completions zsh >~/.zfunc/_pmcprof")]
pub struct CompletionsArgs {
    /// The shell
    #[arg(value_enum, ignore_case = true)]
    shell: clap_complete::Shell,
}

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof man | man -l -
  pmcprof man >~/.local/share/man/man1/pmcprof.1")]
pub struct ManArgs {}

const EXIT_STATUS: &str = ".SH EXIT STATUS
run and stat exit as their program did, with 128 added to a signal's number. 125 is pmcprof's own failure, 126 a
program that can't be run and 127 one that isn't found. Other commands exit with 0, 1 for a failed diff gate or self-test, or 2.
.SH SEE ALSO
gprof(1), perf(1), perf_event_open(2)
";

pub fn completions(args: &CompletionsArgs, mut command: Command) -> Result<()> {
    // The generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "pmcprof", &mut script);
    output::deliver(None, |out| out.write_all(&script))
}

pub fn man(command: Command) -> Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    output::deliver(None, |out| {
        let page = Man::new(command.clone());
        page.render_title(out)?;
        page.render_name_section(out)?;
        page.render_synopsis_section(out)?;
        write_examples(&command, ".SH", out)?;
        for subcommand in command.get_subcommands() {
            let (page, mut sections) = (Man::new(subcommand.clone()), Vec::new());
            page.render_synopsis_section(&mut sections)?;
            page.render_description_section(&mut sections)?;
            page.render_options_section(&mut sections)?;
            writeln!(out, ".SH \"PMCPROF {}\"", subcommand.get_name().to_uppercase())?;
            out.write_all(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").as_bytes())?;
            write_examples(subcommand, ".SS", out)?;
        }
        out.write_all(EXIT_STATUS.as_bytes())
    })
}

fn write_examples(command: &Command, heading: &str, out: &mut dyn Write) -> io::Result<()> {
    let Some(text) = command.get_after_help().map(ToString::to_string) else { return Ok(()) };
    let text = text.replace("Examples:\n", "").replace('\\', "\\e").replace('-', "\\-");
    writeln!(out, "{heading} EXAMPLES\n.nf\n{text}\n.fi")
}
