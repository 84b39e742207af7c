use proptest::prelude::*;

use super::{LONGEST_NAME, function};

#[test]
fn each_mangling_is_undone() {
    assert_eq!(function("_ZN3geo5Shape4areaEi").name, "geo::Shape::area(int)");
    assert_eq!(function("_ZN3app5parse17h0123456789abcdefE").name, "app::parse");
    assert_eq!(function("_RNvCs1234_3app5parse").name, "app::parse");
    assert_eq!(function("camlApp__parse_12").name, "App.parse");
    assert_eq!(function("_Znwm@plt").name, "operator new(unsigned long)@plt");
    assert_eq!(function("_GLOBAL__sub_I__Z4loadi").name, "global constructors keyed to load(int)");
    assert_eq!(function("_GLOBAL__sub_I_app.cpp").name, "global constructors keyed to app.cpp");
    for name in ["f", "_Z_not_a_name", "_ZGVbN2v_sin", "_DYNAMIC", "_D3app", "_GLOBAL__N_1"] {
        assert_eq!(function(name).name, name);
    }
}

#[test]
fn d_functions_have_their_qualified_names() {
    for (mangled, name) in [
        ("_Dmain", "D main"),
        ("_D4core6memory10initialize", "core.memory.initialize"),
        (
            "_D3std8internal4math11biguintcore12mulKaratsubaFNaNbNfAkAxkQdQhZv",
            "std.internal.math.biguintcore.mulKaratsuba",
        ),
        ("_D4core4time12TickDuration8__xopCmpMxFKxSQBnQBlQBjZi", "core.time.TickDuration.__xopCmp"),
        (
            "_D3std4conv__T7toCharsVii10TaVEQBd5ascii10LetterCasei1TkZQBrFNaNbNiNfkZ6Result4backMFNaNbNdNiNfZa",
            "std.conv.toChars.Result.back",
        ),
        ("_D3app__T3logVAyaa2_6869ZQqFZv", "app.log"),
        ("_DTi16_D3gcc9backtrace12LibBacktrace8toStringMxFZAya", "thunk to gcc.backtrace.LibBacktrace.toString"),
    ] {
        assert_eq!(function(mangled).name, name);
    }
}

#[test]
fn instances_and_overloads_stay_apart() {
    assert_ne!(function("_ZN3app3map17h0123456789abcdefE"), function("_ZN3app3map17h0123456789abcde0E"));
    assert_ne!(function("_D3app3addFiZv"), function("_D3app3addFdZv"));
}

#[test]
fn hostile_names_take_bounded_time_and_stack() {
    let deep = |start: &str, step: &str, end: &str| format!("{start}{}{end}", step.repeat(40_000));
    let cpp = ["P", "N1aI", "Z", "IJ", "1aIXng", "1aITp", "NCI1", "Dt", "F", "1aIL_Z", "1aIXsr", "A_"];
    let mut names: Vec<_> = cpp.iter().map(|step| deep("_Z1f", step, "i")).collect();
    names.extend([
        deep("_ZN", "1a", "Ev"),
        deep("_ZN1a", "C1", "Ev"),
        deep("_Z", "Thn8_", "1fv"),
        deep("f", "@plt", ""),
    ]);
    names.extend(["H", "S1aF", "S__T1aT", "S__T1aVi"].map(|step| deep("_D1aF", step, "Zv")));
    names.extend(["_Z1fIT_EvT_".into(), "_D1aQa".into(), deep("caml", "A__", "f"), deep("f", ".cold", "")]);
    for name in names {
        assert!(function(super::without_clone_suffixes(&name)).name.len() <= LONGEST_NAME + "…@plt".len());
    }
}

#[test]
fn a_name_that_doubles_at_each_step_is_cut() {
    let steps = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|earlier| format!("S_IS{earlier}_S{earlier}_E"));
    let name = function(&format!("_Z1f1aIiE{}", steps.collect::<String>())).name;
    assert!(name.starts_with("f(a<int>, a<a<int>, a<int> >, ") && name.ends_with('…'));
}

proptest! {
    #[test]
    fn no_name_causes_a_panic(name in "(_Z|_ZN|_Z1fI|_D1a|camlA)([0-2][a-cé]|S_|T_|__|.Frame.actor|[A-Za-z_.$é0-9]){0,24}") {
        function(super::without_clone_suffixes(&name));
        super::unique_tag(&name);
    }
}
