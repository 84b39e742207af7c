import java.util.ArrayList;
import java.util.HashMap;

/** Compiled and interpreted Java, with the compilers and the collector at work beside it. */
public class Records {
    public static void main(String[] arguments) {
        for (int round = 0; round < 200; round++) {
            var counts = new HashMap<String, Integer>();
            for (int index = 0; index < 50000; index++) counts.merge("k" + (index * 7919 + round) % 10007, 1, Integer::sum);
            new ArrayList<>(counts.keySet()).sort(null);
        }
    }
}
