use super::*;

#[test]
fn a_failed_write_leaves_the_earlier_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept");
    write_bytes(&path, "old").unwrap();
    let failed = write_atomically(&path, |out| {
        out.write_all(&[0; 1 << 17])?;
        anyhow::bail!("the engine died")
    });
    assert!(failed.is_err());
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert!(write_bytes(&folder.path().join("new/"), "").is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_hard_link_is_the_same_file_and_a_copy_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let [own, link, copy, absent] = ["a", "b", "c", "d"].map(|name| folder.path().join(name));
    fs::write(&own, "old").unwrap();
    fs::hard_link(&own, &link).unwrap();
    fs::copy(&own, &copy).unwrap();
    assert!(is_same_file(&own, &link) && !is_same_file(&own, &copy));
    assert!(is_same_file(&absent, &folder.path().join("no/../d")) && !is_same_file(&own, &absent));
    write_bytes(&own, "new").unwrap();
    assert_eq!(fs::read(&link).unwrap(), b"old");
}

#[cfg(unix)]
mod unix {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    use super::*;

    #[test]
    fn links_are_written_through_whether_their_file_is_there_or_not() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir(at("links")).unwrap();
        symlink("links/second", at("first")).unwrap();
        symlink("../latest/report", at("links/second")).unwrap();
        symlink("runs/7", at("latest")).unwrap();
        assert_eq!(identity(&at("first")), identity(&at("runs/7/report")));
        for content in ["made", "replaced"] {
            write_bytes(&at("first"), content).unwrap();
            assert_eq!(fs::read_to_string(at("runs/7/report")).unwrap(), content);
            assert!(["first", "links/second", "latest"].iter().all(|name| at(name).is_symlink()));
        }
        symlink("loop", at("loop")).unwrap();
        assert!(write_bytes(&at("loop"), "").is_err() && at("loop").is_symlink());
    }

    #[test]
    fn a_successor_has_the_mode_and_the_owner() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kept");
        fs::write(&path, "old").unwrap();
        let is_root = chown(&path, Some(12), Some(34)).is_ok();
        let state = || path.metadata().map(|it| (it.mode(), it.uid(), it.gid())).unwrap();
        for mode in [0o600, 0o660, 0o755, 0o444] {
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            let before = state();
            assert_eq!(write_bytes(&path, "new").is_ok(), is_root || mode != 0o444);
            assert_eq!(state(), before);
        }
    }

    #[test]
    fn a_pipe_is_written_to() {
        let folder = tempfile::tempdir().unwrap();
        let [pipe, other] = ["pipe", "other"].map(|name| folder.path().join(name));
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        fs::write(&other, "").unwrap();
        assert!(!is_same_file(&pipe, &other));
        std::thread::scope(|scope| {
            scope.spawn(|| write_bytes(&pipe, "through").unwrap());
            assert_eq!(fs::read(&pipe).unwrap(), b"through");
        });
        assert!(!pipe.is_file());
    }

    #[test]
    fn an_open_descriptor_is_known_behind_links() {
        let file = tempfile::tempfile().unwrap();
        let number = file.as_raw_fd() as u32;
        assert_eq!(descriptor(Path::new(&format!("/dev/fd/{number}"))), Some(number));
        assert_eq!(descriptor(Path::new("/dev/stdout")), Some(1));
        assert_eq!(descriptor(Path::new("fd/1")), None);
    }
}
