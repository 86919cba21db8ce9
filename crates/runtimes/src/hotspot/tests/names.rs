//! Names, and the encoding of numbers.

use crate::hotspot::naming;
use crate::hotspot::numbers::{Encoding, Numbers};

#[test]
fn a_method_is_named_as_in_its_source() {
    let put = naming::method("java/util/HashMap$Node", "put", "(Ljava/lang/Object;[[IJ)V", "HashMap.java", 7);
    assert_eq!(put.name, "java.util.HashMap$Node.put");
    assert_eq!(put.signature.as_deref(), Some("java.util.HashMap$Node.put(Object, int[][], long)"));
    assert_eq!(put.file, "java/util/HashMap.java");
    assert_eq!(naming::method("Main", "main", "()V", "Main.java", 1).file, "Main.java");
    assert_eq!(naming::method("app/Main", "main", "()V", "", 1).file, "");
}

#[test]
fn a_broken_descriptor_gives_no_signature() {
    for descriptor in ["", "(", "([", "(Lapp/Main", "(é)V", "(V)V"] {
        assert_eq!(naming::method("Main", "main", descriptor, "", 0).signature, None, "{descriptor}");
    }
}

#[test]
fn generated_classes_are_named_alike_in_every_run() {
    for (class, name) in [
        ("app/Main$$Lambda$14+0x0000000800c01234", "app.Main$$Lambda.run"),
        ("app/Main$$Lambda+0x00007f0000001000", "app.Main$$Lambda.run"),
        ("java/lang/invoke/LambdaForm$MH+0x0000000800c00400", "java.lang.invoke.LambdaForm$MH.run"),
        ("jdk/proxy2/$Proxy31", "jdk.proxy.$Proxy.run"),
        ("jdk/internal/reflect/GeneratedMethodAccessor7", "jdk.internal.reflect.GeneratedMethodAccessor.run"),
        ("app/Main$1", "app.Main$1.run"),
        ("app/Main$Proxy2D", "app.Main$Proxy2D.run"),
    ] {
        assert_eq!(naming::method(class, "run", "()V", "", 0).name, name);
    }
}

#[test]
fn numbers_are_decoded_in_both_encodings() {
    let unsigned = |bytes, encoding| Numbers { bytes, encoding }.unsigned();
    assert_eq!(unsigned(&[191, 9], Encoding::Plain), Some(191));
    assert_eq!(unsigned(&[200, 3], Encoding::Plain), Some(200 + 3 * 64));
    assert_eq!(unsigned(&[191, 9], Encoding::WithoutZeros), Some(190));
    assert_eq!(unsigned(&[200, 3], Encoding::WithoutZeros), Some(199 + 2 * 64));
    assert_eq!(unsigned(&[0], Encoding::WithoutZeros), None);
    assert_eq!(unsigned(&[200], Encoding::Plain), None);
    let mut numbers = Numbers { bytes: &[5, 6], encoding: Encoding::Plain };
    assert_eq!([numbers.signed(), numbers.signed()], [Some(-3), Some(3)]);
}
