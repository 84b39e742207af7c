//! Help, the manual page and shell completions.

use crate::harness::{Scratch, assert_contains};

#[test]
fn every_command_has_examples_and_its_flags_are_in_the_manual_page() {
    let scratch = Scratch::new();
    let (overview, page) = (scratch.sh("pmcprof --help").stdout, scratch.sh("pmcprof man").stdout.replace("\\-", "-"));
    let listed = overview.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.starts_with("  help"));
    let commands: Vec<_> =
        listed.filter_map(|line| line[2..].split(' ').next().filter(|name| !name.is_empty())).collect();
    assert_eq!(commands.len(), 15);
    for command in commands {
        let help = scratch.sh(&format!("pmcprof {command} --help")).stdout;
        assert_contains(help.split("Examples:").nth(1).unwrap_or_default(), &format!("pmcprof {command}"));
        let section = page
            .split("\n.SH ")
            .find(|section| section.starts_with(&format!("\"PMCPROF {}\"", command.to_uppercase())));
        for flag in help
            .lines()
            .filter_map(|line| line.get(6..)?.split([' ', '[']).next())
            .filter(|word| word.starts_with("--"))
        {
            assert_contains(section.unwrap(), flag.trim_end_matches('.'));
        }
    }
}

#[test]
fn bash_completes_a_format() {
    let script = "pmcprof completions BASH >script
        bash -c '. ./script; COMP_WORDS=(pmcprof report --format fo) COMP_CWORD=3; _pmcprof pmcprof fo --format; echo $COMPREPLY'";
    assert_eq!(Scratch::new().sh(script).stdout, "folded\n");
}
