//! The files in `policies/`.

use airsl_wasm::{ChildEnvironment, LanguageSurface, Policy};

use crate::support::{Scratch, repository};

#[test]
fn the_presets_have_airsls_values_and_mean_the_same_when_read_as_files() {
    let presets = [
        (
            "pure",
            Policy::pure(),
            LanguageSurface::Minimal,
            Some(16 << 20),
            Some(10_000_000),
        ),
        (
            "confined",
            Policy::confined(),
            LanguageSurface::Restricted,
            Some(64 << 20),
            Some(100_000_000),
        ),
        (
            "trusted",
            Policy::trusted(),
            LanguageSurface::Full,
            None,
            None,
        ),
    ];
    for (name, preset, language, memory, instructions) in presets {
        let limits = preset.limits();
        assert_eq!(
            (preset.language(), limits.memory(), limits.instructions()),
            (language, memory, instructions)
        );
        assert_eq!(preset.child_environment(), ChildEnvironment::Inherit);
        assert_eq!(
            preset.grants().to_string(),
            if name == "trusted" {
                "unrestricted"
            } else {
                "none"
            }
        );
        assert_eq!(Policy::load(name).unwrap(), preset);
        assert_eq!(
            Policy::load(repository(&format!("policies/{name}.toml"))).unwrap(),
            preset
        );
    }
}

#[test]
fn the_sample_tenants_pass_review_and_get_what_their_files_say() {
    let scratch = Scratch::new();
    scratch.copy_from(&repository("policies"));
    let root = format!("--var=ROOT={}/srv", scratch.root.display());
    let review = scratch
        .run(&["policy", "check", "--deny-warnings", &root, "tenants"])
        .ok();
    assert_eq!(review, "5 file(s) valid, 0 error(s), 0 warning(s)\n");

    scratch.write("srv/shared/rates", "1.5");
    let script = "print(io ~= nil, (pcall(airsstack.fs.read, 'srv/shared/rates')), airsstack.ext.granted().limits.memory >> 20)";
    for (tenant, expected) in [
        ("acme", "false\ttrue\t64\n"),
        ("globex", "true\ttrue\t128\n"),
        ("trial", "false\tfalse\t4\n"),
    ] {
        assert_eq!(
            scratch
                .eval(
                    &[&root, "--policy-dir", "tenants", "--tenant", tenant],
                    script
                )
                .ok(),
            expected
        );
    }
}
